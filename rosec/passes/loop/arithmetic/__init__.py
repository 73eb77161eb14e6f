"""The formulas behind `legalize-types` and `expand-math`, and the builder that they run on."""
