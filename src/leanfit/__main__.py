from leanfit.cli.main import main

raise SystemExit(main())
