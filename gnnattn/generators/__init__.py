"""Bundled domains, with seeded generators of problems of any size."""

from gnnattn.generators.catalogue import FAMILIES, domain_text, generate, problem_text

__all__ = ["FAMILIES", "domain_text", "generate", "problem_text"]
