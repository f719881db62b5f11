"""The public interface: `create_code_tools`, `CodeTools`, the two meta-tools and the entry points of the exports."""
