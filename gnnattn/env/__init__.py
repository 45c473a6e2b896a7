"""Any task as a pure JAX environment. The host grounds it into padded tables, and the device does the rest."""
