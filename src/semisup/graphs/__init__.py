"""Graphs, spreading values over them, walks and graph networks. Nothing here is ever n × n."""
