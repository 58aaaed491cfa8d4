"""Single neurons: live simulations, event logs and review logs."""
