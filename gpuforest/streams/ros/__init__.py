"""What ROS sources and sinks share: bags, nodes, topics and messages."""
