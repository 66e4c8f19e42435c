package distinct

// PlaceholderStart begins the text that stands for a redacted secret. Its fingerprint and a bracket follow.
const PlaceholderStart = "[credential:"
