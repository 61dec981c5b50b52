"""`replace`, `delete` and the stored NBBO, as plainly as the contract states them."""

from tests.reference.ingest import stored_rows
from tests.reference.lake import NaiveLake


class ChangingLake(NaiveLake):
    def __init__(self):
        super().__init__()
        # Symbols stay known, and numbers stay taken, after their ticks are gone.
        self._ever_held = {table: [] for table in self.tables}
        self._nbbo = {}

    def symbols(self):
        return sorted({tick["symbol"] for ticks in self._ever_held.values() for tick in ticks})

    def append(self, table, rows):
        ticks = stored_rows(table, rows, self._ever_held[table])
        self._ever_held[table] += ticks
        super().append(table, ticks)
        self._outdate_nbbo(table, ticks)

    def replace(self, table, rows):
        pairs = {(row["symbol"], self._date(row)) for row in rows}
        self._remove(table, [tick for tick in self.tables[table] if (tick["symbol"], self._date(tick)) in pairs])
        self.append(table, rows)

    def delete(self, table, start, end, symbols):
        doomed = self._between(table, symbols, start, end, None)
        self._remove(table, doomed)
        return len(doomed)

    def write_nbbo(self, date):
        self._nbbo[date] = self.nbbo(None, [date])

    def stored_nbbo(self):
        return sorted((row for rows in self._nbbo.values() for row in rows), key=lambda row: row[:2])

    def _remove(self, table, doomed):
        self.tables[table] = [tick for tick in self.tables[table] if tick not in doomed]
        self._outdate_nbbo(table, doomed)

    def _outdate_nbbo(self, table, changed):
        for tick in changed if table == "quotes" else ():
            self._nbbo.pop(self._date(tick), None)
