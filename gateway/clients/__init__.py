"""The clients of a running gateway. `ordergate` exports what is public."""
