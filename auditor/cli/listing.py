"""`auditor plugins`."""

import inspect
import json

from auditor.cli.plugin_option import PluginFiles


def plugins(plugin_files: PluginFiles = None) -> None:
    """List the plugins with their settings, and why any failed to load."""
    from auditor.cli.terminal import say
    from auditor.engine.plugins.declarations import shown_settings
    from auditor.engine.plugins.registry import KINDS, Registry

    registry = Registry()
    for kind in KINDS:
        say(f"{kind.capitalize()}s", "bold")
        for entry in (entry for entry in registry.entries if entry.kind == kind):
            plugin = entry.plugin
            say(f"  {plugin.id}: {plugin.title} ({entry.package} {entry.package_version})", "cyan")
            if plugin.__doc__:
                say(f"    {' '.join(inspect.cleandoc(plugin.__doc__).split())}")
            model = plugin.settings_model()
            defaults = model().model_dump(mode="json")
            for name, field in shown_settings(model).items():
                value = json.dumps(defaults.get(name), ensure_ascii=False)
                say(f"    {plugin.id}.{name}={value}  {field.description or ''}", "dim")
    if registry.disabled:
        say("Disabled in the window's plugin manager", "bold")
        say(f"  {', '.join(registry.disabled)}")
    if registry.failures:
        say("Failed to load", "bold red")
    for name, cause in registry.failures.items():
        say(f"  {name}: {cause}")
