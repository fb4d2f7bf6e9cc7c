"""What the data says about each person: their facts, with prompts, rivals and strangers to test them by."""
