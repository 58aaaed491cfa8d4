"""What a learner should do in Anki: plans to choose from, one recommended, and the cards to review today."""
