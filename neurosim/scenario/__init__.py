"""What a run is: loading a scenario, checking its keys, overriding and sweeping them."""
