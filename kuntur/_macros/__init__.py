"""The macro language that HTCondor's config and submit files share.

A `Reader` runs a file: assignments go into a `MacroTable`, and it yields each statement that is
its caller's to understand (`use`, `queue`). A `Scope` expands the table as it stands then:

    table = MacroTable(os.environ)
    for statement in Reader(table, commands=True, attributes=True).read_file(path, "submit file"):
        if statement.keyword != "queue":
            raise statement.not_understood()
        scope = Scope(table, live={"process": "0"})
        for process in range(int(scope.expand(statement.rest, statement.place))):
            scope.live["process"] = str(process)
            print(scope.value("arguments"))
"""
