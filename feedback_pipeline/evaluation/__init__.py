"""The one offline evaluation: answers to past requests, read by the patterns' checks and by the guards."""
