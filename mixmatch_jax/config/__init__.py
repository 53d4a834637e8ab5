"""What a run is asked to do. `presets` names the recipes, and `resolve` decides whatever they leave `AUTO`."""

from mixmatch_jax.config.config import Config as Config
