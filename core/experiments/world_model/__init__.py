"""`world-model`: trains the small recurrent model that three of the diagnostics test."""
