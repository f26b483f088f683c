"""`python -m polars_metrics` is the command `polars-metrics`."""

from polars_metrics._cli.main import main

raise SystemExit(main())
