"""Scripts that remake the committed files which are generated. They are not installed."""
