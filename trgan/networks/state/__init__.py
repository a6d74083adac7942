"""The state code of a scene (night, fog, snow and others), and the renderer that changes it."""
