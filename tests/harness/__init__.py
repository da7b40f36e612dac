"""What the tests, the demo and the benchmark share. Everything here stays on loopback."""
