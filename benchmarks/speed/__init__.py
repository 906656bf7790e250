"""What a judged, durable refund costs. `__main__` lists the parts."""
