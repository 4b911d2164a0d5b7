"""The wiring of one robot, which the ROS nodes and the replay share."""
