"""Work on the ledger as a whole: verifying, copying and erasing."""
