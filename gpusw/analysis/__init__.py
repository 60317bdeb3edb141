"""From samples to numbers with error bars."""
