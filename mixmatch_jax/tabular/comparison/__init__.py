"""`mixmatch table`: mixup against its baselines, on the same folds."""
