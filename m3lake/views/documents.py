from m3lake.core.documents import Document, Section, Table, as_html, as_text

__all__ = ["Document", "Section", "Table", "as_html", "as_text"]
