"""Takes OpenTelemetry traces, and books their model and tool calls through the gate. docs/otlp.md explains it."""
