"""What the actors work with: specs, pane bindings, observation, launching, teams and policy."""
