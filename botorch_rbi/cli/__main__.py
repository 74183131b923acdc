from botorch_rbi.cli import main

raise SystemExit(main())
