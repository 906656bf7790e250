def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("gateway.")]
    names = {name for base in own for name in vars(base) if not name.startswith(("_", "model_"))}
    return sorted(names | set(getattr(kind, "model_fields", ())))
