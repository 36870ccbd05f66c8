"""What proposes the candidates that the loop tries."""
