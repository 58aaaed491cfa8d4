"""What a run is: the scenario, the laws that it chooses among, the network and the task."""
