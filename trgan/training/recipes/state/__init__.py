"""The recipes that train the state encoder and the state renderer."""
