"""What a stored run is for: scoring, predicting and exporting."""
