<annotation><filename>alder.png</filename><size><width>64</width><height>64</height></size>
<object><name>disc</name><bndbox><xmin>4</xmin><ymin>11</ymin><xmax>21</xmax><ymax>28</ymax></bndbox></object>
<object><name>square</name><bndbox><xmin>36</xmin><ymin>25</ymin><xmax>58</xmax><ymax>47</ymax></bndbox></object>
</annotation>
