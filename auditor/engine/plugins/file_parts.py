from auditor.engine.plugins.registry import with_parts

__all__ = ["with_parts"]
