"""Every sentence about a result, made from its types. Nothing ever reads a sentence back."""
