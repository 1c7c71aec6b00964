"""Problems to learn, each a prior over worlds and a simulator."""
