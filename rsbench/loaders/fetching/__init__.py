"""Getting datasets onto the disk: from the Hub, or out of archives."""
