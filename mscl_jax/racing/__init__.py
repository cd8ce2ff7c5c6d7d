"""`mscl auto`: races candidates on left-out domains, and forecasts the winner's score."""
