"""Where results go: files, tables, Rerun and ROS."""
