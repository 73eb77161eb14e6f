"""One compilation: its passes, dumps and reports of crashes."""
