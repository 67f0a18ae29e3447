"""Writing and saving definitions, and editing their labels."""
