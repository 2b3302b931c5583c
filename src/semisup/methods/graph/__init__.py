"""Labels, features or embeddings travel along the edges of a graph: the one given, or one of nearest neighbours."""
