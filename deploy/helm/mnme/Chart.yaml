apiVersion: v2
name: mnme
description: Keeps GPU fleets updated and well
version: 0.3.0
