"""Loading with `like=`: matching a template to a checkpoint, and planning what to build."""
