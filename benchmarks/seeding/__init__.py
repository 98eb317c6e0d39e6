"""Available Hosts and Running machines, as a registration and an install leave them, with no workflow run.

`facts` makes what their Records hold, and needs no lab. `seeder` writes that, and has the rack do its part.
`clones` makes thousands in a minute, but only such as never boot.
"""
