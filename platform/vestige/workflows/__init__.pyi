from .building import Build as Build
