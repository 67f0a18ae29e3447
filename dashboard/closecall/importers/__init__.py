"""Private. Turns files into traces, results and labels."""
