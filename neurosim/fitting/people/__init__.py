"""What review logs say of people: form, ability and easiness, and the ranges of forecasts."""
