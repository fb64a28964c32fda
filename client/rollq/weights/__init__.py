"""Gets a trainer's weights into the replicas, and keeps them there. See Feed.load_weights."""
